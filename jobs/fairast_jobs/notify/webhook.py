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
        return {"text": text, "mrkdwn": False, "unfurl_links": False, "job": job, "alerts": alerts}
    # A TextRun, unlike a TextBlock, is not read as Markdown.
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _lines(job: str, alerts: Sequence[Mapping[str, Any]]) -> list[str]:
    """Keep the newest alerts that fit."""
    lines: list[str] = []
    room = TEXT_BYTES
    for alert in reversed(alerts):
        run = f"run {alert['run']}" if alert["run"] else "not recorded"
        place = ", ".join(filter(None, (scan_title(alert["scan"], alert["slice"]), run)))
        line = f"{alert['kind'].upper()} ({place}): {alert['message']}"[:LINE_CHARACTERS]
        room -= len(json.dumps(line)) + LINE_OVERHEAD
        if room < 0:
            lines.append(f"{len(alerts) - len(lines):,} more alerts are in `fairast history`.")
            break
        lines.append(line)
    return [f"Fairness job {job}", *reversed(lines)]
