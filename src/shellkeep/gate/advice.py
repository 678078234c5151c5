"""What works instead of opening a credential file. The gate lets every command here through."""

from collections.abc import Iterable

from shellkeep.gate.credentials import OWN

INSTEAD = {
    "an environment file": (
        "server_env lists its keys, and sets, unsets or generates a value. `cp .env .env.bak` keeps a copy, and "
        "`set -a; . ./.env; PROGRAM` or --env-file gives it to a program."
    ),
    "the list of keys that may log in": (
        "`ssh-keygen -lf ~/.ssh/authorized_keys` lists them by fingerprint. Adding or removing one is for a person."
    ),
    "a private key": (
        "Give its path to the program that needs it, as in `ssh -i ~/.ssh/id_ed25519 HOST`, or read the .pub file or "
        "certificate beside it."
    ),
    "cloud credentials": "The provider's program uses them, and says whose they are: `aws sts get-caller-identity`.",
    "git credentials": "git uses them by itself: `git ls-remote origin` or `gh auth status` tells whether they work.",
    "Kubernetes credentials": "`kubectl config view` shows it without its secrets, and --kubeconfig uses it.",
    "stored passwords": "The program that they are for reads them by itself, as `psql -w` and `curl -n URL` do.",
    "Docker credentials": "Docker and the service read them by themselves. `ls -l /run/secrets` shows which are there.",
    "password hashes": "`passwd -S USER` and `chage -l USER` tell the state of an account's password.",
    "a process's environment": "`printenv` or `docker inspect CONTAINER` shows an environment with its secrets masked.",
    OWN: "server_hosts shows the rules in force. Changing them is for the operator.",
    "credentials": (
        "`ls -l PATH` shows what is there, and the program that needs it can open it by itself. If it holds no secret, "
        "the operator lists it in credential_exempt."
    ),
}
_OTHERWISE = "Do the job another way, or leave this step to a person."


def advice(reasons: Iterable[str]) -> str:
    """For a refusal whose `reasons` end in what `Credentials.why` said."""
    found = (next((text for kind, text in INSTEAD.items() if kind in reason[-60:]), _OTHERWISE) for reason in reasons)
    return " ".join(dict.fromkeys(found))
