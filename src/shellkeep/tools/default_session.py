"""The session that a call means: the one it names, or one in the `workspace` setting's folder."""

from shellkeep.engine.call import Call, Caller
from shellkeep.engine.sessions import Session
from shellkeep.errors import InvalidRequest
from shellkeep.tools.opening import session_create
from shellkeep.tools.tool import Tool


async def session_for(call: Call, session_id: str | None) -> Session:
    sessions, folder = call.core.sessions, call.core.settings.default_workspace
    if session_id and session_id.strip():
        return sessions.get(session_id)
    if folder is None:
        raise InvalidRequest("The argument session_id is missing. Add it; session_create gives one.")
    if folder == folder.parent:
        raise InvalidRequest(
            "The workspace setting comes to /, which is no project. Ask the operator to set it to the project's path."
        )
    async with sessions.opening_default:
        earlier = sessions.defaults.get(folder)
        if earlier and earlier.id in sessions.open:
            if earlier.busy or not (objection := earlier.route.host.objection_to(earlier.place)):
                return sessions.get(earlier.id)
            sessions.end(earlier, f"was ended, as {objection}")  # no tool may be there to do it
        arguments = {"transport": "local", "workspace": str(folder)}
        opened = await Tool(session_create).invoke(call.core, Caller(), arguments)
        sessions.defaults[folder] = session = sessions.get(opened.session_id or "")
    if earlier:
        call.notes.append(f"The earlier session {earlier.ended}. This is a new one, in the workspace's top folder.")
    return session
