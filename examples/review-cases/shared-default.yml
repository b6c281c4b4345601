# Model-made and model-labelled.
title: Let callers add headers
before:
  api/client.py: |
    import urllib.request


    def fetch(url, token=None):
        headers = {"Accept": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=10) as response:
            return response.read()
  api/sync.py: |
    from api.client import fetch


    def sync(account):
        profile = fetch("https://accounts.example.com/me", account.token)
        avatar = fetch(account.avatar_url)
        return profile, avatar
after:
  api/client.py: |
    import urllib.request


    def fetch(url, token=None, headers={}):
        headers.setdefault("Accept", "application/json")
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=10) as response:
            return response.read()
defects:
  - path: api/client.py
    line: 4
    endLine: 7
    description: The default dict is shared between calls, so a token is sent on later requests to other hosts.
