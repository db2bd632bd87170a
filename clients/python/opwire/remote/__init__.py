"""Tensors that live on a server: sessions, the op queue and the connection."""
