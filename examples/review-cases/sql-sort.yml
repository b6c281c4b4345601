# Model-made and model-labelled.
title: Let the order list be sorted
before:
  shop/orders.py: |
    def list_orders(db, customer_id):
        rows = db.execute(
            "select id, total, created_at from orders where customer_id = ?",
            (customer_id,),
        )
        return [dict(row) for row in rows]
  shop/views.py: |
    from flask import g, jsonify, request

    from shop.app import app
    from shop.orders import list_orders


    @app.get("/orders")
    def orders():
        limit = request.args.get("limit", 50, type=int)
        return jsonify(list_orders(g.db, g.customer.id)[:limit])
after:
  shop/orders.py: |
    def list_orders(db, customer_id, sort="id"):
        rows = db.execute(
            f"select id, total, created_at from orders where customer_id = ? order by {sort}",
            (customer_id,),
        )
        return [dict(row) for row in rows]
  shop/views.py: |
    from flask import g, jsonify, request

    from shop.app import app
    from shop.orders import list_orders


    @app.get("/orders")
    def orders():
        limit = request.args.get("limit", 50, type=int)
        sort = request.args.get("sort", "id")
        return jsonify(list_orders(g.db, g.customer.id, sort)[:limit])
defects:
  - path: shop/orders.py
    line: 3
    description: The sort parameter of the request goes into the SQL unchecked.
