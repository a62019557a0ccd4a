// Embeds the file WHICHRANK_IMAGE as whichrank_kernel_image.

asm(".section .rodata\n"
    ".balign 4096\n"
    ".globl whichrank_kernel_image\n"
    ".hidden whichrank_kernel_image\n"
    "whichrank_kernel_image:\n"
    ".incbin \"" WHICHRANK_IMAGE
    "\"\n"
    ".previous\n");
