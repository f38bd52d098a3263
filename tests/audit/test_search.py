import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association

from fairast_scale.stats.proxies import proxy_strength
from tests.audit.frames import audit, simpson
from tests.support import Cut

SPEC = {"protected": ["sex", "race"]}


def people(rows=20_000, seed=0):
    """Decisions follow income alone, and nothing depends on sex or race."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "race": rng.choice(list("ABC"), rows, p=[0.6, 0.3, 0.1]),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "postcode": rng.integers(0, 1500, rows).astype(str).astype(object) + "x",
            "age": rng.integers(20, 70, rows),
            "income": rng.normal(size=rows),
            "ticket": [f"t{number}" for number in range(rows)],
        }
    )
    return frame.assign(d=(frame.income + rng.logistic(size=rows) > -0.5).astype(int)), rng


def refusing(frame, rng, condition):
    return frame.assign(d=frame.d.mask(frame.eval(condition) & (rng.random(len(frame)) < 0.6), 0))


def test_for_two_groups_strength_is_cramers_v():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 100_000)
    feature = rng.binomial(4, 0.3 + 0.3 * group)
    assert proxy_strength(feature, group) == pytest.approx(association(pd.crosstab(feature, group)), abs=1e-3)
    assert proxy_strength(2 * feature + group, group) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_proxy_comes_first_ahead_of_a_column_with_many_values(seed):
    frame, rng = people(seed=seed)
    frame["height"] = rng.normal(0.6 * (frame.sex == "M"))
    frame["school"] = np.where((frame.race == "B") & (rng.random(len(frame)) < 0.3), 0, rng.integers(0, 9, len(frame)))
    result = audit(frame, SPEC, search=True)
    for column, planted in (("sex", "height"), ("race", "school")):
        first, second, *_ = (proxy for proxy in result["proxies"] if proxy["protected"] == column)
        assert first["feature"] == planted
        assert first["strength"] > 0.2 > second["strength"]
    assert result["left_out"].keys() == {"ticket", "d"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("planted", "described"),
    [
        ("sex == 'F' and region == 'south'", {"sex=F", "region=south"}),
        ("sex == 'F' and race == 'B'", {"sex=F", "race=B"}),
        ("race == 'B' and region == 'west' and age >= 45", {"race=B", "region=west", "age"}),
    ],
)
def test_a_planted_subgroup_comes_first(planted, described, seed):
    first = audit(refusing(*people(40_000, seed), planted), SPEC, search=True)["subgroups"][0]
    [(column, value)] = first["values"].items()
    assert {f"{column}={value}", *(condition.split(" >= ")[0] for condition in first["conditions"])} == described
    assert first["ratio"] == pytest.approx(0.4, abs=0.12)


def test_qualified_people_who_are_refused_are_found_though_selection_rates_agree():
    frame, rng = people()
    frame["y"] = frame.d
    hidden = frame.eval("sex == 'F' and region == 'east'")
    frame.loc[hidden, "d"] = rng.permutation(frame.d[hidden].to_numpy())
    subgroups = audit(frame, {**SPEC, "label": "y"}, search=True)["subgroups"]
    [found] = [each for each in subgroups if each["measure"] == "tpr"]
    assert (found["values"], found["conditions"]) == ({"sex": "F"}, ["region=east"])


def test_gaps_in_every_grade_are_found_though_the_totals_are_equal():
    result = audit(simpson(), search=True)
    assert [group["impact_ratio"] for group in result["tables"][0]["groups"]] == [1, 1]
    found = {(each["values"]["g"], *each["conditions"]) for each in result["subgroups"]}
    assert (found, result["verdict"]) == ({("F", "grade=junior"), ("F", "grade=senior")}, "disparity")


def test_a_subgroup_can_be_past_the_unfavourable_ratio_alone():
    frame, rng = people(40_000)
    frame["d"] = rng.random(len(frame)) > np.where(frame.eval("sex == 'F' and region == 'south'"), 0.15, 0.03)
    first = audit(frame, SPEC, search=True)["subgroups"][0]
    assert (first["conditions"], first["ratio"] > 0.8, first["unfavorable_ratio"] > 3) == (["region=south"], True, True)


def test_nothing_is_confirmed_where_nothing_was_planted():
    assert [audit(people(3000, seed)[0], SPEC, search=True)["subgroups"] for seed in range(20)] == [[]] * 20


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("columns", [slice(None), ["sex", "race", "region", "d"]])
def test_the_sample_is_bounded_and_the_same_for_any_partitioning(ordered, columns):
    frame = refusing(*people(), "sex == 'F' and region == 'south'").loc[:, columns]

    def found(rows, cuts, **options):
        result = audit(Cut(rows, cuts, ordered), SPEC, search=True, search_rows=6000, **options)
        return result["searched_rows"], result["proxies"], result["subgroups"]

    whole = found(frame, [])
    assert (whole[0], whole[2][0]["conditions"]) == (6000, ["region=south"])
    assert found(frame if ordered else frame[::-1], [3, 3, *range(1000, 20_000, 1700)]) == whole
    assert found(frame, [], seed=1) != whole


def test_features_may_be_missing_infinite_times_or_binned():
    frame, rng = people()
    frame["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, len(frame)), "D")
    frame["odd"] = rng.choice([np.inf, -np.inf, 1, 2, 3, np.nan], len(frame))
    for planted, spec, condition in [
        ("odd != odd", {}, "odd is missing"),
        ("joined < '2021-01-01'", {}, "joined < 202"),
        ("age >= 60", {"bins": "age=40,60"}, "age=>=60"),
    ]:
        result = audit(refusing(frame, rng, f"sex == 'F' and {planted}"), {**SPEC, **spec}, search=True)
        assert result["subgroups"][0]["conditions"][0].startswith(condition)


def test_a_protected_column_with_no_known_value_has_no_proxies():
    result = audit(people(500)[0].assign(sex=None), SPEC, search=True)
    assert {proxy["protected"] for proxy in result["proxies"]} == {"race"}


def test_without_the_search_no_other_column_is_read():
    opened = []

    class Watched(Cut):
        def open(self, columns):
            opened.extend(columns)
            return super().open(columns)

    assert audit(Watched(people(500)[0]), SPEC)["proxies"] == []
    assert sorted(opened) == ["d", "race", "sex"]
