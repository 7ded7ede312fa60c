"""Routes a support ticket, with probabilities and no generation."""

import json
import os
import urllib.request

BASE_URL = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")

teams = {"billing": "Charges and refunds", "technical": "Bugs and outages"}
body = {
    "state": "My card was charged twice.",
    "questions": {
        "team": {"type": "choice", "instructions": "Which team is this for?", "criteria": teams},
        "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    },
}
with urllib.request.urlopen(f"{BASE_URL}/systemone", json.dumps(body).encode()) as http:
    answers = json.load(http)["answers"]
print(answers["team"]["choice"], answers["team"]["probabilities"], answers["urgent"]["noul"])
