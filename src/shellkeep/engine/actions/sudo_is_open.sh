# Fails if sudo is there and would run nothing at all without a password.
! command -v sudo >/dev/null || sudo -n -l >/dev/null 2>&1 || sudo -n true 2>/dev/null
