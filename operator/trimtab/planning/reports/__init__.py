"""What a plan says in words: about its moves, the pool's balance, overcommit, and each rule."""
