//! A book of options, one column for each parameter of the model.

#[derive(Default)]
pub struct Book {
    pub spot: Vec<f64>,
    pub strike: Vec<f64>,
    pub rate: Vec<f64>,
    pub volatility: Vec<f64>,
    pub years: Vec<f64>,
    pub is_call: Vec<bool>,
}

impl Book {
    pub fn len(&self) -> usize {
        self.spot.len()
    }

    pub fn push(&mut self, [spot, strike, rate, volatility, years]: [f64; 5], is_call: bool) {
        self.spot.push(spot);
        self.strike.push(strike);
        self.rate.push(rate);
        self.volatility.push(volatility);
        self.years.push(years);
        self.is_call.push(is_call);
    }

    /// The same `count` options on every run. Calls and puts come in random order.
    pub fn made_up(count: usize) -> Book {
        let (mut book, mut random) = (Book::default(), fastrand::Rng::with_seed(1973));
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let in_cents = |amount: f64| (amount * 100.0).round() / 100.0;
        for _ in 0..count {
            let spot = in_cents(between(20.0, 200.0));
            let strike = in_cents(spot * between(0.7, 1.3));
            book.push(
                [spot, strike, between(0.0, 0.08), between(0.1, 0.6), between(0.1, 2.0)],
                between(0.0, 1.0) < 0.5,
            );
        }
        book
    }
}
