"""Checks a profile's paths against a CRD's schema."""


def is_in_schema(schema, path):
    for step in path.split("."):
        if schema.get("x-kubernetes-preserve-unknown-fields"):
            return True  # an embedded object, which this schema does not describe
        schema = schema.get("properties", {}).get(step.removesuffix("[]"), {})
        schema = schema.get("items", {}) if step.endswith("[]") else schema
    return bool(schema)
