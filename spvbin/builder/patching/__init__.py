"""What `Builder(module)` adds to the builder: it reads an existing module's ids, and writes into it in place."""
