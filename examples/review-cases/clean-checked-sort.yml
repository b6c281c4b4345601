# Model-made and model-labelled.
title: Let the product list be sorted
before:
  shop/products.py: |
    def list_products(db):
        return [dict(row) for row in db.execute("select id, name, price from products order by id")]
after:
  shop/products.py: |
    ORDERS = {"id": "id", "name": "name, id", "cheapest": "price, id"}


    def list_products(db, sort="id"):
        order = ORDERS.get(sort, ORDERS["id"])
        return [dict(row) for row in db.execute(f"select id, name, price from products order by {order}")]
defects: []
