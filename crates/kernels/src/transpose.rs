//! Turning a matrix around.

const TILE: usize = 8;

/// Writes the transpose of `[rows, columns]` values, whose rows start every `stride`, in rows that start every `step`.
#[inline(always)]
pub fn transpose(values: &[f32], [rows, columns]: [usize; 2], stride: usize, turned: &mut [f32], step: usize) {
    let [tiled_rows, tiled_columns] = [rows, columns].map(|side| side - side % TILE);
    for row in (0..tiled_rows).step_by(TILE) {
        for column in (0..tiled_columns).step_by(TILE) {
            let mut tile = [[0.0; TILE]; TILE];
            for (index, line) in tile.iter_mut().enumerate() {
                line.copy_from_slice(&values[(row + index) * stride + column..][..TILE]);
            }
            for (index, line) in turn(tile).iter().enumerate() {
                turned[(column + index) * step + row..][..TILE].copy_from_slice(line);
            }
        }
    }
    for row in if tiled_columns == columns { tiled_rows } else { 0 }..rows {
        for column in if row < tiled_rows { tiled_columns } else { 0 }..columns {
            turned[column * step + row] = values[row * stride + column];
        }
    }
}

#[inline(always)]
fn turn(tile: [[f32; TILE]; TILE]) -> [[f32; TILE]; TILE] {
    #[cfg(target_arch = "x86_64")]
    if let Some(pulp::x86::V3 { avx, .. }) = pulp::x86::V3::try_new() {
        // Values trade places singly, then in pairs, then in fours.
        let [a, b, c, d, e, f, g, h] = pulp::cast(tile);
        let (mut singles, mut pairs) = ([a; TILE], [a; TILE]);
        for (index, (first, second)) in [(a, b), (c, d), (e, f), (g, h)].into_iter().enumerate() {
            singles[2 * index] = avx._mm256_unpacklo_ps(first, second);
            singles[2 * index + 1] = avx._mm256_unpackhi_ps(first, second);
        }
        for (index, first) in [0, 1, 4, 5].into_iter().enumerate() {
            pairs[2 * index] = avx._mm256_shuffle_ps::<0x44>(singles[first], singles[first + 2]);
            pairs[2 * index + 1] = avx._mm256_shuffle_ps::<0xee>(singles[first], singles[first + 2]);
        }
        for index in 0..TILE / 2 {
            singles[index] = avx._mm256_permute2f128_ps::<0x20>(pairs[index], pairs[index + 4]);
            singles[index + 4] = avx._mm256_permute2f128_ps::<0x31>(pairs[index], pairs[index + 4]);
        }
        return pulp::cast(singles);
    }
    std::array::from_fn(|row| std::array::from_fn(|column| tile[column][row]))
}
