"""The default search. `run.search` takes `Data` and `Options`, and returns a `Result`."""
