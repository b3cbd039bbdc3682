# A shop: nginx in front of a Python service, which keeps its orders in PostgreSQL and counts them in Redis.
# `shopper` places an order each second, and at the end checks that the shop has all that it confirmed.
# docs/compose.md says how to run it.
name: shop

services:
  proxy:
    image: ${REGISTRY}/shop/nginx:1
    volumes:
      - ./proxy:/etc/nginx/conf.d:ro
    networks:
      front: {aliases: [www.shop.test]}
    ports: ["${PORT:-8080}:80"]
    depends_on: [api]

  api:
    image: ${REGISTRY}/shop/python:1
    command: python3 -u server.py
    working_dir: /app
    user: nobody
    volumes: ["./api:/app:ro"]
    environment:
      DATABASE: postgresql://postgres@db/postgres?connect_timeout=2
    networks: [front, back]
    restart: on-failure
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_healthy}

  db:
    image: ${REGISTRY}/shop/postgres:1
    volumes: ["rows:/var/lib/postgresql/data"]
    networks: [back]
    healthcheck:
      test: pg_isready -h 127.0.0.1
      interval: 1s

  # Its image has a health check of its own.
  cache:
    image: ${REGISTRY}/shop/redis:1
    tmpfs: /data
    networks: [back]

  shopper:
    extends: api
    command: python3 -u shopper.py http://www.shop.test/orders
    networks: !override [front]
    restart: "no"
    depends_on: !override [proxy]

networks:
  front:
  back: {internal: true}

volumes:
  rows:
