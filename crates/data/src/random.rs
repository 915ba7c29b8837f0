use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// The random stream for one purpose. Streams are independent, so drawing more from one changes no other.
pub fn stream(seed: u64, purpose: &str, task: &str, index: u64) -> ChaCha8Rng {
    let mut key = blake3::Hasher::new();
    key.update(&seed.to_le_bytes()).update(&index.to_le_bytes());
    key.update(purpose.as_bytes()).update(&[0]).update(task.as_bytes());
    ChaCha8Rng::from_seed(*key.finalize().as_bytes())
}
