//! The instructions that a guest's programs may have found on this CPU, and come to rely on.

use std::arch::x86_64::__cpuid_count;
use std::collections::BTreeMap;

const EAX: usize = 0;
const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

/// A register of a `cpuid` leaf and subleaf, and its bits under their names in `/proc/cpuinfo`.
type Word = (u32, u32, usize, &'static [(u32, &'static str)]);

/// What the guest kernel hides or emulates is left out: transactions, AMX, `rdrand` and the like.
#[rustfmt::skip]
const WORDS: &[Word] = &[
    (1, 0, ECX, &[
        (0, "pni"), (1, "pclmulqdq"), (9, "ssse3"), (12, "fma"), (13, "cx16"), (19, "sse4_1"),
        (20, "sse4_2"), (22, "movbe"), (23, "popcnt"), (25, "aes"), (26, "xsave"), (28, "avx"),
        (29, "f16c"),
    ]),
    (7, 0, EBX, &[
        (0, "fsgsbase"), (3, "bmi1"), (5, "avx2"), (8, "bmi2"), (16, "avx512f"), (17, "avx512dq"),
        (19, "adx"), (21, "avx512ifma"), (23, "clflushopt"), (24, "clwb"), (26, "avx512pf"),
        (27, "avx512er"), (28, "avx512cd"), (29, "sha_ni"), (30, "avx512bw"), (31, "avx512vl"),
    ]),
    (7, 0, ECX, &[
        (1, "avx512vbmi"), (4, "ospke"), (6, "avx512_vbmi2"), (8, "gfni"), (9, "vaes"),
        (10, "vpclmulqdq"), (11, "avx512_vnni"), (12, "avx512_bitalg"), (14, "avx512_vpopcntdq"),
        (27, "movdiri"), (28, "movdir64b"),
    ]),
    (7, 0, EDX, &[(8, "avx512_vp2intersect"), (14, "serialize"), (23, "avx512_fp16")]),
    (7, 1, EAX, &[
        (0, "sha512"), (1, "sm3"), (2, "sm4"), (4, "avx_vnni"), (5, "avx512_bf16"),
        (7, "cmpccxadd"), (23, "avx_ifma"),
    ]),
    (7, 1, EDX, &[(4, "avx_vnni_int8"), (5, "avx_ne_convert"), (10, "avx_vnni_int16")]),
    (0xd, 1, EAX, &[(0, "xsaveopt"), (1, "xsavec"), (2, "xgetbv1")]),
    (0x8000_0001, 0, ECX, &[
        (0, "lahf_lm"), (5, "abm"), (6, "sse4a"), (11, "xop"), (16, "fma4"), (21, "tbm"),
    ]),
];

pub fn feature_names() -> impl Iterator<Item = &'static str> {
    WORDS.iter().flat_map(|word| word.3).map(|bit| bit.1)
}

/// The names of those that this CPU has.
pub fn features() -> Vec<&'static str> {
    let mut names = Vec::new();
    for &(leaf, subleaf, register, bits) in WORDS {
        // A leaf past the last of its range gives another leaf's answer.
        if leaf <= cpuid(leaf & 0x8000_0000, 0)[EAX] {
            let word = cpuid(leaf, subleaf)[register];
            let present = bits.iter().filter(|(bit, _)| word >> bit & 1 == 1);
            names.extend(present.map(|&(_, name)| name));
        }
    }
    // The machine's kernel may have turned their registers off.
    if !is_x86_feature_detected!("avx") {
        names.retain(|name| !name.starts_with("avx"));
    } else if !is_x86_feature_detected!("avx512f") {
        names.retain(|name| !name.starts_with("avx512"));
    }
    names
}

/// Whether every CPU that has the `feature` has the `base` too.
pub fn implies(feature: &str, base: &str) -> bool {
    let on_avx = ["f16c", "fma", "fma4", "vaes", "vpclmulqdq", "xop"];
    match base {
        "avx" => feature.starts_with("avx") || on_avx.contains(&feature),
        "avx2" => feature.starts_with("avx") && feature != "avx",
        "avx512f" => feature.starts_with("avx512"),
        _ => feature == base,
    }
}

/// The size of what `xsave` writes, and where AVX-512's registers start in that. Makers differ.
pub fn vector_area() -> (u32, u32) {
    (cpuid(0xd, 0)[EBX], cpuid(0xd, 5)[EBX])
}

/// For each leaf and subleaf, the bits of this CPU's features that are not to be `shown`.
pub fn bits_beyond(shown: &dyn Fn(&str) -> bool) -> Vec<([u32; 2], [u32; 4])> {
    let (mut leaves, own) = (BTreeMap::<_, [u32; 4]>::new(), features());
    for &(leaf, subleaf, register, bits) in WORDS {
        for (bit, _) in bits.iter().filter(|it| own.contains(&it.1) && !shown(it.1)) {
            leaves.entry([leaf, subleaf]).or_default()[register] |= 1 << bit;
        }
    }
    leaves.into_iter().collect()
}

fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    #[allow(unused_unsafe, reason = "it is a safe function only in newer Rust")]
    // SAFETY: every x86-64 CPU has the instruction.
    let answer = unsafe { __cpuid_count(leaf, subleaf) };
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_library_agrees() {
        let found = features();
        for (name, detected) in [
            ("sse4_2", is_x86_feature_detected!("sse4.2")),
            ("avx2", is_x86_feature_detected!("avx2")),
            ("avx512vl", is_x86_feature_detected!("avx512vl")),
            ("sha_ni", is_x86_feature_detected!("sha")),
            ("gfni", is_x86_feature_detected!("gfni")),
            ("abm", is_x86_feature_detected!("lzcnt")),
            ("tbm", is_x86_feature_detected!("tbm")),
        ] {
            assert_eq!(found.contains(&name), detected, "{name}");
        }
    }
}
