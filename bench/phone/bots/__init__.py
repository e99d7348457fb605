"""One module per bot. Each has a `main` that answers `POST /voice` on `PORT` until it is ended."""
