"""Prints the API's models from its OpenAPI description, as one JSON Schema for the front end."""

import json

from fastapi import FastAPI
from labrun_web.app import api_router

(app := FastAPI()).include_router(api_router())
components = app.openapi()["components"]
for model in components["schemas"].values():
    for field in model.get("properties", {}).values():
        field.pop("title", None)  # Each title would become a type of its own.
models = [{"$ref": f"#/components/schemas/{name}"} for name in components["schemas"]]
print(json.dumps({"title": "Model", "anyOf": models, "components": components}))
