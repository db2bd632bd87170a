"""Turns stored records into what a page shows. Nothing here knows of HTTP or HTML."""
