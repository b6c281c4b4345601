# Model-made and model-labelled.
title: Retry payments that time out
before:
  billing/gateway.py: |
    import requests


    def charge(card, cents, idempotency_key=None):
        """Each call makes a new charge, unless it repeats an earlier call's idempotency key."""
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        body = {"card": card, "cents": cents}
        response = requests.post("https://pay.example.com/charges", json=body, headers=headers, timeout=5)
        response.raise_for_status()
        return response.json()["id"]
  billing/checkout.py: |
    from billing.gateway import charge


    def pay(order):
        order.charge_id = charge(order.card, order.cents)
        order.save()
after:
  billing/checkout.py: |
    import requests

    from billing.gateway import charge

    ATTEMPTS = 3


    def pay(order):
        for attempt in range(1, ATTEMPTS + 1):
            try:
                order.charge_id = charge(order.card, order.cents)
                break
            except requests.Timeout:
                if attempt == ATTEMPTS:
                    raise
        order.save()
defects:
  - path: billing/checkout.py
    line: 11
    endLine: 13
    description: A charge that timed out may have gone through, and the retry has no idempotency key.
