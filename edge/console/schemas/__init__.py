"""Response models of the HTTP API.

A field's name is its JSON key, unless the field has a `serialization_alias`. The keys are
published, so add an alias when you rename a field.
"""
