"""The report on the gender pay gap under Article 9 of Directive (EU) 2023/970.

It is public, so it names neither the source nor the settings. It gives shares and no pay: from the mean pay of all
workers and of each large category, that of a small one could be worked out.
"""

from collections.abc import Iterator

from fairast_connectors.runtime.errors import listing
from fairast_scale.analyses.audit.layout.common import Entry, TableView, and_list, plural, value_name
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED, TRIGGER
from fairast_scale.report.document import Block, Bullets, Document, DotChart, Grid, HeatMap, Mark, Section, percent

_BANDS = ("Lowest", "Lower middle", "Upper middle", "Highest")
_WITHHELD = "withheld"


def lay_out(result: Entry) -> Document:
    report = result["pay_gap"]
    sections = [Section("Pay gaps", [_indicators(report)]), Section("(f) Quartile pay bands", _bands(report))]
    if report["categories"]:
        sections.append(Section("(g) Gaps by category of workers", _categories(report)))
    sections.append(Section("Method", [Bullets(list(_method(result)))]))
    return Document(
        "Gender pay gap report under Article 9 of Directive (EU) 2023/970", list(_findings(result)), sections
    )


def _shown(value: float | None, limit: float | None = None) -> str:
    return _WITHHELD if value is None else percent(value, limit)


def _name(category: Entry) -> str:
    return ", ".join(map(value_name, category["values"].values()))


def _than_men(gap: float) -> str:
    return f"{percent(abs(gap))} {'lower' if gap >= 0 else 'higher'}"


def _findings(result: Entry) -> Iterator[str]:
    report = result["pay_gap"]
    if report["mean_gap"] is None or report["median_gap"] is None:
        yield f"No pay gap can be published: that takes {LEAST_PUBLISHED} women and {LEAST_PUBLISHED} men who are paid."
    else:
        yield (
            f"Women's mean pay is {_than_men(report['mean_gap'])} than men's, and their median pay "
            f"{_than_men(report['median_gap'])}."
        )
    categories = report["categories"]
    if triggered := [_name(each) for each in categories if each["trigger"]]:
        yield (
            f"The gap is 5% or more in {len(triggered):,} of the {len(categories):,} categories of workers: "
            f"{listing(triggered, most=8)}. Unless it is justified on objective, gender-neutral criteria or remedied "
            "within six months, Article 10 requires a joint pay assessment."
        )
    elif shown := sum(each["trigger"] is not None for each in categories):
        yield (
            f"The gap is under 5% in each of the categories of workers that can be shown, {shown:,} of "
            f"{len(categories):,}."
        )
    if withheld := [_name(each) for each in categories if each["withheld"]]:
        yield (
            f"The gap is withheld where women or men are fewer than {LEAST_PUBLISHED}: {listing(withheld, most=8)}. "
            "It may be 5% or more there, and must be checked in confidence."
        )
    women = [group for group, _ in TableView(result["tables"][0]).pairs() if group["values"] == report["women"]]
    for gap in (group["control"]["relative_gap"] for group in women if group["control"]):
        if gap is not None:
            alike = and_list(result["settings"]["control"])
            yield (
                f"Among workers alike in {alike}, women's pay is {_than_men(-gap)}. "
                "The directive does not ask for this figure."
            )
    if report["lacking"]:
        yield f"Not ready to publish. The report still needs {'; '.join(report['lacking'])}."


def _indicators(report: Entry) -> Grid:
    rows = [
        ("(a) Gap in mean pay", _shown(report["mean_gap"])),
        ("(c) Gap in median pay", _shown(report["median_gap"])),
    ]
    if variable := report["variable_pay"]:
        rows += [
            ("(b) Gap in mean variable pay", _shown(variable["mean_gap"])),
            ("(b) The same over all workers", _shown(variable["mean_gap_of_all_workers"])),
            ("(d) Gap in median variable pay", _shown(variable["median_gap"])),
            ("(e) Women who receive it", _shown(variable["receiving"]["women"])),
            ("(e) Men who receive it", _shown(variable["receiving"]["men"])),
        ]
    rows.sort(key=lambda row: row[0][:3])
    return Grid(("Article 9(1)", "Value"), rows)


def _bands(report: Entry) -> list[Block]:
    titles = {"women": "Women", "men": "Men"}
    titles |= {"others": "Other or unknown"} if any(band["others"] for band in report["quartile_bands"]) else {}
    shares = [[band[sex] for sex in titles] for band in report["quartile_bands"]]
    rows = [(name, *map(_shown, band)) for name, band in zip(_BANDS, shares, strict=True)]
    chart = HeatMap(
        "Each sex's share of each quarter of the workers, by pay", _BANDS, list(titles.values()), shares, shares=True
    )
    return [chart, Grid(("Band", *titles.values()), rows)]


def _categories(report: Entry) -> list[Block]:
    gaps = {"mean_gap": "Gap in pay"}
    gaps |= {"basic_gap": "In basic pay", "variable_gap": "In variable pay"} if report["variable_pay"] else {}

    def row(category: Entry) -> tuple[str, ...]:
        people = [category["workers"][sex] for sex in ("women", "men")]
        figures = [_shown(category[name], TRIGGER) if all(people) else "" for name in gaps]
        remark = {True: "yes", False: "no", None: "unknown" if all(people) else "one sex"}[category["trigger"]]
        return (_name(category), *(f"{each:,}" for each in people), *figures, remark)

    shown = [each for each in report["categories"] if each["mean_gap"] is not None]
    marks = [Mark(_name(each), each["mean_gap"], flagged=each["trigger"]) for each in shown[:60]]
    chart = DotChart("Gap in mean pay", marks, TRIGGER, shares=True, key="◆ is 5% or more, either way.")
    grid = Grid(("Category", "Women", "Men", *gaps.values(), "5% or more"), list(map(row, report["categories"])))
    return [chart, grid] if marks else [grid]


def _method(result: Entry) -> Iterator[str]:
    report, settings = result["pay_gap"], result["settings"]
    workers = report["workers"]
    others = f" {plural(workers['others'], 'worker')} of another or unknown sex are in no gap." * bool(
        workers["others"]
    )
    excluded = "".join(f" {plural(rows, 'row')} left out: {why}." for why, rows in result["excluded"].items())
    yield f"It covers {workers['women']:,} women and {workers['men']:,} men.{others}{excluded}"
    yield "A gap is men's figure less women's, as a share of men's. It is positive where women are paid less."
    amount, variable = settings["amount"], settings["variable_pay"]
    if settings["basic_pay"]:
        yield f"Pay is {amount} plus {variable}."
    else:
        yield f"Pay is {amount}" + (
            f", taken to include {variable}; basic pay is what is left without it." if variable else "."
        )
    if variable:
        yield "Gaps in variable pay are among the workers who receive any, unless they are said to be over all workers."
    yield "The bands are four equal groups of workers. Those who tie across a boundary are shared out in proportion."
    yield f"A figure is withheld where it would rest on fewer than {LEAST_PUBLISHED} women or men, or is undefined."
    yield (
        "The employer may publish (a) to (f). Point (g) goes to the authority, the workers and their representatives. "
        "Management confirms the figures, and national law may define them more closely."
    )
    yield f"Computed with {', '.join(f'{name} {version}' for name, version in result['versions'].items())}."
