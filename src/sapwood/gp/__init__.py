"""Classic tree GP, with the two papers' layered learning and bootstrap fitness."""
