"""Plain facts about Kubernetes objects; nothing here knows what a GPU is."""
