"""What a plan says in words: about its moves, the pool's balance, and each rule."""
