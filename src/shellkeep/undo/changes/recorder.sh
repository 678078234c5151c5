# All that saves and seals a change. It is installed in the store, so that each call sends only its own few lines.
. ../lock.sh
. ./listing.sh
. ./git_state.sh
. ./save.sh
. ./save_git.sh
. ./seal.sh
. ./seal_git.sh
