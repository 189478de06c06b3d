//! Room for what a header says a file holds, which may be more than this process is allowed.

use anyhow::{Result, anyhow};

/// What must still be free afterwards, since a small allocation that fails ends the process.
const SPARE: usize = 64 << 20;

/// Makes `bytes` this long, or fails with it empty.
pub fn resize(bytes: &mut Vec<u8>, length: usize) -> Result<()> {
    if length > bytes.capacity() {
        *bytes = Vec::new();
        if bytes.try_reserve_exact(length).is_err() || (length >= SPARE && !has_spare()) {
            *bytes = Vec::new();
            return Err(anyhow!("there is not enough memory for its {} MiB", length >> 20));
        }
    }
    bytes.resize(length, 0);
    Ok(())
}

fn has_spare() -> bool {
    // Unseen, the allocation would be optimised away.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(SPARE).is_ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn too_much_is_an_error() {
        let mut bytes = Vec::new();
        super::resize(&mut bytes, 3).unwrap();
        assert_eq!(bytes, [0; 3]);
        let refusal = super::resize(&mut bytes, usize::MAX / 4).unwrap_err();
        assert!(refusal.to_string().contains("not enough memory"));
    }
}
