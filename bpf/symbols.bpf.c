/* Names one kernel address, when the daemon asks. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

char name[512];

SEC("raw_tp")
int name_address(const __u64 *arguments) {
    __u64 address = arguments[0];
    bpf_snprintf(name, sizeof name, "%ps", &address, sizeof address);
    return 0;
}
