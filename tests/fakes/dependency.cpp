// A library that one of the stand-in modules needs, and that lies where the system's loader does not look.
