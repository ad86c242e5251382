"""Operations that are composed from the dialect's primitives, for any frontend."""
