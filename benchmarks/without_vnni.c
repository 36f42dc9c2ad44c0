/* Hides AVX-512 and VNNI from the process that preloads it, so that its libraries choose their AVX2 kernels:
 *
 *     gcc -O2 -shared -fPIC benchmarks/without_vnni.c -o build/without_vnni.so
 *     LD_PRELOAD=$PWD/build/without_vnni.so python benchmarks/architectures.py ...
 *
 * Linux makes CPUID trap on CPUs with the cpuid_fault flag, and the handler answers in its place. A program that
 * installs its own handler for SIGSEGV must not run CPUID afterwards.
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/* Of leaf 7: AVX-512's foundation and extensions in EBX, ECX and EDX, with AMX; and all of subleaf 1, with AVX-VNNI. */
static const unsigned HIDDEN_EBX = 0xdc230000, HIDDEN_ECX = 0x00005842, HIDDEN_EDX = 0x03c0010c;

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer_cpuid(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && subleaf == 0) {
        b &= ~HIDDEN_EBX, c &= ~HIDDEN_ECX, d &= ~HIDDEN_EDX;
    } else if (leaf == 7) {
        a = b = c = d = 0;
    }
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) || allow_cpuid(0)) {
        perror("this CPU cannot hide its features");
        exit(1);
    }
}
