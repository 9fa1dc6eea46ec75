import re

from tests.support.people import bearer


def test_the_description_holds_every_route_with_its_token_and_errors(db, client):
    schema = client.get("/api/v1/openapi.json", headers=bearer("viewer")).json()
    assert {"/api/v1/pools", "/api/v1/actions", "/api/v1/rollouts"} <= set(schema["paths"])
    assert schema["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert "default" in schema["paths"]["/api/v1/actions"]["post"]["responses"]


def test_components_keep_their_released_names_and_every_reference_resolves(db, client):
    response = client.get("/api/v1/openapi.json", headers=bearer("viewer"))
    components = response.json()["components"]["schemas"]
    assert {"Capacity", "Change", "Guard", "Items_RolloutOut_", "State", "Write"} <= set(components)
    assert "succeeded" in components["State"]["enum"]
    assert set(components["TimelineOut"]["properties"]) == {"name", "new", "stages"}
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) <= set(components)
