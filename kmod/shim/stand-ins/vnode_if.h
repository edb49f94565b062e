/* A kernel's build generates this header.  The shim uses nothing from it. */
