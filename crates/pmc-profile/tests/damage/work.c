/* The program of the stored logs. Wherever a linker puts these, each holds a sampled offset. */
void inner(void) { __asm__(".skip 0x4000"); }
void outer(void) { __asm__(".skip 0x4000"); }
