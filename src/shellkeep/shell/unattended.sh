# Nobody is there to page, edit or answer. git keeps a message that it has prepared, and refuses an empty one.
export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER='' TERM=dumb
# git quotes an editor that fails, and so shows this advice.
export GIT_SEQUENCE_EDITOR='false # Nobody can edit the plan here. Give it in GIT_SEQUENCE_EDITOR, as in: GIT_SEQUENCE_EDITOR="sed -i.bak 2s/^pick/fixup/" git rebase -i HEAD~2. GIT_SEQUENCE_EDITOR=true takes it as it is'
export EDITOR=false VISUAL=false GIT_EDITOR=true GIT_MERGE_AUTOEDIT=no GIT_TERMINAL_PROMPT=0
export GIT_ASKPASS='' SSH_ASKPASS_REQUIRE=never GCM_INTERACTIVE=never DEBIAN_FRONTEND=noninteractive
