/* A dynamic program that has no C library, as Go's position-independent ones are. It exits with 0. */
void _start(void) {
#if defined(__x86_64__)
  __asm__("mov $231, %eax; xor %edi, %edi; syscall");
#else
  __asm__("mov x8, 94; mov x0, 0; svc 0");
#endif
}
