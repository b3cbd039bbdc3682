"""Places thirty orders, and fails if the shop has lost one that it confirmed."""

import json
import sys
import time
from urllib.error import HTTPError
from urllib.request import urlopen

url, confirmed, refused = sys.argv[1], [], 0
for _ in range(30):
    time.sleep(1)
    try:
        confirmed.append(json.load(urlopen(url, b"")))
    except HTTPError:
        refused += 1
shop = json.load(urlopen(url))
lost = set(confirmed) - set(shop["orders"])
print(f"{len(confirmed)} confirmed, {refused} refused, {len(lost)} lost, {shop['counted']} counted")
sys.exit(bool(lost))
