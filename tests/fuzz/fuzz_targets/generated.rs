//! A runtime's perf map or jitdump. The first two bytes are the address to look up.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((address, file)) = input.split_first_chunk() {
        let name = pmc_profile::generated_name(file, u16::from_le_bytes(*address).into());
        assert!(name.is_none_or(|name| !name.is_empty()));
    }
});
