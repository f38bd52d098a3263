"""The algorithms' cards, as data and as a table."""

from typing import Any

from fairast_scale.algorithms.registry import installed
from fairast_scale.report.document import Document, Grid, Section


def entries() -> list[dict[str, Any]]:
    return [
        {
            "algorithm": card.code,
            "name": card.name,
            "stage": card.stage,
            "optimises": list(card.optimises),
            "requires": [each.wants for each in card.requires if not each.thesis_only],
            "thesis_requires": [each.wants for each in card.requires if each.thesis_only],
            "extra": card.needs[1] if card.needs else None,
            "reads_protected": card.reads_protected_at_decision,
            "randomised": card.randomised,
            "max_groups": card.max_groups,
            "citation": card.citation,
        }
        for card in (each.card for each in installed())
    ]


def grid() -> Grid:
    header = ("Code", "Name", "Stage", "Optimises", "Reads group", "Random", "Groups", "Needs (* under thesis only)")
    rows = [
        (
            each["algorithm"],
            each["name"],
            each["stage"],
            " ".join(each["optimises"]),
            "yes" if each["reads_protected"] else "no",
            "yes" if each["randomised"] else "no",
            "any" if each["max_groups"] > 1000 else str(each["max_groups"]),
            "; ".join(
                [
                    *([f"the extra '{each['extra']}'"] if each["extra"] else []),
                    *each["requires"],
                    *(f"{wants}*" for wants in each["thesis_requires"]),
                ]
            ),
        )
        for each in entries()
    ]
    return Grid(header, rows, labels=len(header))


def document() -> Document:
    return Document("Mitigation algorithms", [], [Section("Catalogue", [grid()])])
