// `overdub` exports it only with the compiler, which these tests leave out.
use overdub_macros::tensor;

fn main() {
    tensor!(c[i, j] := a[i]);
    tensor!(c[i] := a[i] + a[i, i]);
    tensor!(c[i] := max(a[i]));
    tensor!(c[i] := a[i] +);
    tensor!(c[ix[i]] := a[i]);
    tensor!(c[i] := a[i] * 2.0f32);
}
