"""Takes an order with POST, and lists the orders with GET."""

import contextlib
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg2
import redis


def ask(statement: str) -> list[int]:
    with contextlib.closing(psycopg2.connect(os.environ["DATABASE"])) as db, db:
        cursor = db.cursor()
        cursor.execute(statement)
        return [row[0] for row in cursor] if cursor.description else []


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            [order] = ask("INSERT INTO orders DEFAULT VALUES RETURNING id")
        except psycopg2.Error:
            self.send_error(503)
        else:
            cache.incr("orders")
            self.answer(order)

    def do_GET(self) -> None:
        self.answer({"orders": ask("SELECT id FROM orders"), "counted": int(cache["orders"])})

    def answer(self, value: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


cache = redis.Redis("cache")
ask("CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY)")
ThreadingHTTPServer(("", 8000), Shop).serve_forever()
