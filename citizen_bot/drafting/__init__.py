"""Writing plans for their author: `plan new` and `plan pin`."""
