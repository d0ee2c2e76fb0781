"""Exports rules as ValidatingAdmissionPolicies, which the API server runs by itself."""
