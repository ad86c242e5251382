"""The hexir dialect: its types, its ops, and the views and builder that passes work with."""
