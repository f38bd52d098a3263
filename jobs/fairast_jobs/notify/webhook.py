"""One message for all of a run's alerts, as Slack or Microsoft Teams takes it."""

import html
import json
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from fairast_jobs.history.records import scan_title
from fairast_jobs.jobfile.job import Webhook
from fairast_jobs.notify.http import send

TEXT_BYTES = 16_000
"""Teams refuses a message of over 28 KB."""
LINE_CHARACTERS = 500
LINE_OVERHEAD = 80
MOST_AS_DATA = 1000
"""A message that is refused for its size would hold back every later alert."""

_TEAMS_HOSTS = (".logic.azure.com", ".powerplatform.com", ".webhook.office.com")


def post(webhook: Webhook, job: str, alerts: Sequence[Mapping[str, Any]]) -> None:
    """Send alerts, each with the number of its ``run``, oldest first."""
    url = webhook.url.filled()
    by_host = "teams" if str(urlsplit(url).hostname).endswith(_TEAMS_HOSTS) else "slack"
    body = payload(webhook.format or by_host, job, alerts)
    send(url, "POST", json.dumps(body).encode(), {"Content-Type": "application/json"})


def payload(format: str, job: str, alerts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    lines = _lines(job, alerts)
    if format == "slack":
        # Escaped, a value such as <!channel> in someone's table pings nobody.
        text = html.escape("\n".join(lines), quote=False)
        data = [alerts[at] for at in sorted(_by_urgency(alerts)[:MOST_AS_DATA])]
        return {"text": text, "mrkdwn": False, "unfurl_links": False, "job": job, "alerts": data}
    # A TextRun, unlike a TextBlock, is not read as Markdown.
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _by_urgency(alerts: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return positions: the latest run first, and within a run the order of raising, in which recoveries are last."""
    return sorted(range(len(alerts)), key=lambda at: -(alerts[at]["run"] or 0))


def _lines(job: str, alerts: Sequence[Mapping[str, Any]]) -> list[str]:
    """Keep the most urgent alerts that fit, oldest first."""
    lines: dict[int, str] = {}
    room = TEXT_BYTES
    for at in _by_urgency(alerts):
        alert = alerts[at]
        run = f"run {alert['run']}" if alert["run"] else "not recorded"
        place = ", ".join(filter(None, (scan_title(alert["scan"], alert["slice"]), run)))
        line = f"{alert['kind'].upper()} ({place}): {alert['message']}"[:LINE_CHARACTERS]
        room -= len(json.dumps(line)) + LINE_OVERHEAD
        if room < 0:
            break
        lines[at] = line
    more = [f"{len(alerts) - len(lines):,} more alerts are in `fairast history`."] if room < 0 else []
    return [f"Fairness job {job}", *(lines[at] for at in sorted(lines)), *more]
