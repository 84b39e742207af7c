/// The median and the quartiles.
pub fn spread(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarters| values[values.len() * quarters / 4]);
    format!("{median:.3} ({low:.3} to {high:.3})")
}
