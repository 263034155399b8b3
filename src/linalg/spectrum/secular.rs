//! The secular equation `1 + Σ zⱼ² / (pⱼ - λ) = 0`, whose roots are the eigenvalues of `diag(p) + z zᵀ`.
//!
//! One root lies between each two poles `p`, and one past the last. The eigenvectors are made of the distances
//! `pⱼ - λ`, which must keep their relative accuracy. So a root is held as its offset from the nearer pole.

/// No root is as near to a pole as this, since what is negligible has been deflated.
const NEAREST: f64 = 1e-100;

/// After so many steps of interpolation, which needs about four, every other step is a bisection.
const PATIENCE: usize = 12;

/// Convergence is quadratic, so a step of this share of the offset leaves no error but rounding.
const LAST_STEP: f64 = 1e-9;

/// An equation whose numbers are at most near 1.
pub struct Secular {
    /// The poles in rising order, or their square roots. No two are equal.
    pub diagonal: Vec<f64>,
    /// None is 0.
    pub z: Vec<f64>,
    /// Whether the poles are the squares of the `diagonal`, as they are for singular values.
    pub is_squared: bool,
}

/// The number that is `offset` past the pole of `origin`, an element of the diagonal.
#[derive(Clone, Copy, Default)]
pub struct Root {
    origin: f64,
    offset: f64,
}

impl Secular {
    /// The pole of an element of the diagonal, less `root`.
    pub fn distance(&self, element: f64, Root { origin, offset }: Root) -> f64 {
        (element - origin) * if self.is_squared { element + origin } else { 1.0 } - offset
    }

    /// The eigenvalue or the singular value.
    pub fn value(&self, Root { origin, offset }: Root) -> f64 {
        if self.is_squared { (origin * origin + offset).sqrt() } else { origin + offset }
    }

    /// The root above pole `number`. Each step fits two poles and a constant to the equation's value and slope. As
    /// Li proposes, the nearer pole has its own weight or that of its whole side, whichever converges.
    pub fn root(&self, number: usize) -> Root {
        let is_last = number + 1 == self.diagonal.len();
        let (near, far, mut root, [mut low, mut high]) =
            if is_last { self.start_past_the_poles() } else { self.start_between_poles(number) };
        let (mut has_own_weight, mut previous) = (true, 0.0_f64);
        for step in 0.. {
            let [left, right] = self.sides(number, root);
            let (value, slope) = (1.0 + left[0] + right[0], left[1] + right[1]);
            *if value < 0.0 { &mut low } else { &mut high } = root.offset;
            if value * previous > 0.0 && value.abs() > previous.abs() / 10.0 {
                has_own_weight = !has_own_weight;
            }
            previous = value;

            let [to_near, to_far] =
                [near, far].map(|pole| self.distance(self.diagonal[pole], root));
            let near_slope = match has_own_weight || is_last {
                true => (self.z[near] / to_near).powi(2),
                false => {
                    if near == number {
                        left[1]
                    } else {
                        right[1]
                    }
                }
            };
            let constant = value - to_near * near_slope - to_far * (slope - near_slope);
            let linear = (to_near + to_far) * value - to_near * to_far * slope;
            let next =
                root.offset + quadratic_root([constant, linear, to_near * to_far * value], is_last);

            let (is_inside, middle) =
                (low < next && next < high, (low * high).sqrt().copysign(high));
            let is_last_step = (next - root.offset).abs() <= LAST_STEP * root.offset.abs();
            let is_rounding = value.abs() <= 4.0 * f64::EPSILON * (1.0 - left[0] + right[0]);
            if is_rounding || is_last_step || !(low < middle && middle < high) {
                root.offset = if is_inside { next } else { root.offset };
                break;
            }
            root.offset =
                if is_inside && (step < PATIENCE || step % 2 == 0) { next } else { middle };
        }
        root
    }

    /// The element `number` of the `z` for which `roots` are exact. With that, the eigenvectors are orthogonal
    /// however close they are, as Gu and Eisenstat showed.
    pub fn exact_z(&self, number: usize, roots: &[Root]) -> f64 {
        let own = self.diagonal[number];
        let ratio = |(&root, &origin): (&Root, &f64)| {
            self.distance(own, root) / self.distance(own, Root { origin, offset: 0.0 })
        };
        let before: f64 = roots.iter().zip(&self.diagonal[..number]).map(ratio).product();
        let after: f64 =
            roots[number..].iter().zip(&self.diagonal[number + 1..]).map(ratio).product();
        (before * after * -self.distance(own, roots[roots.len() - 1]))
            .sqrt()
            .copysign(self.z[number])
    }

    /// The nearer pole, the other one, a first guess, and the bounds of its offset.
    fn start_between_poles(&self, number: usize) -> (usize, usize, Root, [f64; 2]) {
        let origin = self.diagonal[number];
        let gap = self.distance(self.diagonal[number + 1], Root { origin, offset: 0.0 });
        let [left, right] = self.sides(number, Root { origin, offset: gap / 2.0 });
        let value = 1.0 + left[0] + right[0];
        // The bounds leave room for a root right in the middle.
        let (near, far, gap, [low, high]) = match value >= 0.0 {
            true => (number, number + 1, gap, [NEAREST, 0.75 * gap]),
            false => (number + 1, number, -gap, [-0.75 * gap, -NEAREST]),
        };
        // The other poles' terms are taken as constant.
        let [own, other] = [near, far].map(|pole| self.z[pole].powi(2));
        let constant = value + 2.0 * (own - other) / gap;
        let guess = quadratic_root([constant, constant * gap + own + other, own * gap], false);
        let offset = if low < guess && guess < high { guess } else { gap / 2.0 };
        (near, far, Root { origin: self.diagonal[near], offset }, [low, high])
    }

    fn start_past_the_poles(&self) -> (usize, usize, Root, [f64; 2]) {
        let (last, offset) = (self.z.len() - 1, self.z.iter().map(|z| z * z).sum());
        (
            last,
            last.saturating_sub(1),
            Root { origin: self.diagonal[last], offset },
            [NEAREST, 2.0 * offset],
        )
    }

    /// The sum of the terms at `root` and that of their slopes, up to pole `number` and past it.
    fn sides(&self, number: usize, root: Root) -> [[f64; 2]; 2] {
        [0..number + 1, number + 1..self.z.len()].map(|poles| {
            // Several sums side by side are vectorised.
            let (mut values, mut slopes) = ([0.0; 4], [0.0; 4]);
            let mut add = |lane: usize, element: f64, z: f64| {
                let share = z / self.distance(element, root);
                values[lane] += z * share;
                slopes[lane] += share * share;
            };
            let (diagonal, z) =
                (self.diagonal[poles.clone()].chunks_exact(4), self.z[poles].chunks_exact(4));
            diagonal
                .remainder()
                .iter()
                .zip(z.remainder())
                .for_each(|(&element, &z)| add(0, element, z));
            for (elements, z) in diagonal.zip(z) {
                (0..4).for_each(|lane| add(lane, elements[lane], z[lane]));
            }
            [values.iter().sum(), slopes.iter().sum()]
        })
    }
}

/// The solution of `a x² - b x + c = 0` in which the square root is added or else subtracted, with no cancellation.
fn quadratic_root([a, b, c]: [f64; 3], is_added: bool) -> f64 {
    let radical = (b * b - 4.0 * a * c).abs().sqrt() * if is_added { 1.0 } else { -1.0 };
    if b * radical >= 0.0 { (b + radical) / (2.0 * a) } else { 2.0 * c / (b - radical) }
}
