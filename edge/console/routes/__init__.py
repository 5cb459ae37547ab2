"""The HTTP routes. Each module's `create_router` returns the routes of one OpenAPI tag.

Operation IDs are part of the published API, so every route sets its own explicitly.
"""
