//! A function whose lines are in a snapshot, so it has a file to itself.

#[overdub::overdub]
pub fn clip(x: &[f32], y: &mut [f32], limit: f32) {
    for i in 0..x.len() {
        y[i] = x[i].min(limit);
    }
}
