use std::ops::Range;

use crate::chain::{self, Buffers, Chain};
use crate::layers::Deltas;
use crate::{Buffer, Input, Layer, Layout, Mode, Pass, Pool};

/// Stages of layers: encoders of some of the input's columns, a trunk, and the one or more branches that it feeds.
///
/// Twin critics, an actor beside its critic, and dueling streams are all branches, and run side by
/// side. A side input, such as a critic's action, joins the trunk's output on its way to them.
/// The parameters are one flat vector, in the order of the stages.
#[derive(Clone, Debug)]
pub struct Net {
    stages: Vec<Stage>,
    inputs: usize,
    side_inputs: usize,
    parameters: usize,
}

/// Chains that read the same rows. Only the last stage has more than one.
#[derive(Clone, Debug)]
struct Stage {
    /// What is joined into those rows, and the columns that it fills.
    sources: Vec<(Source, Range<usize>)>,
    width: usize,
    chains: Vec<Chain>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    /// The input's columns from `start` on, of its `width`.
    Input {
        start: usize,
        width: usize,
    },
    Side,
    /// The output of an earlier stage, which nothing else reads.
    Stage(usize),
}

/// The memory of one forward pass, kept for its backward pass. Reuse it to avoid allocation.
#[derive(Debug, Default)]
pub struct Tape {
    stages: Vec<StageTape>,
    mode: Mode,
}

#[derive(Debug, Default)]
struct StageTape {
    /// The stage's input, unless that is read where it lies.
    joined: Buffer,
    /// How many chains the pass went through.
    active: usize,
    outputs: Vec<Buffers>,
    gradients: Vec<Buffers>,
}

/// Where a backward pass writes. It skips the work for whatever is `None`.
#[derive(Debug, Default)]
pub struct Gradients<'a> {
    /// The gradient of the flat parameter vector.
    pub parameters: Option<&'a mut [f32]>,
    /// The gradient of the input.
    pub input: Option<&'a mut [f32]>,
    /// The gradient of the side input.
    pub side: Option<&'a mut [f32]>,
}

impl Tape {
    /// The output of a branch in the last forward pass.
    pub fn output(&self, branch: usize) -> &[f32] {
        self.stages.last().map_or(&[], |stage| stage.output(branch))
    }
}

impl StageTape {
    fn output(&self, chain: usize) -> &[f32] {
        self.outputs[chain].last().map_or(&[], |output| output)
    }

    /// Adds these columns of the gradient of the stage's input, over all its chains, to rows that start every `stride`.
    fn input_gradient(&self, columns: &Range<usize>, width: usize, sum: &mut [f32], stride: usize) {
        for chain in &self.gradients[..self.active] {
            for (sum, row) in sum.chunks_mut(stride).zip(chain[0].chunks_exact(width)) {
                sum.iter_mut().zip(&row[columns.clone()]).for_each(|(sum, part)| *sum += part);
            }
        }
    }
}

impl Source {
    fn rows<'a>(self, input: Input<'a>, side: &'a [f32], earlier: &'a [StageTape]) -> Input<'a> {
        match self {
            Self::Input { .. } => input,
            Self::Side => Input::Floats(side),
            Self::Stage(index) => Input::Floats(earlier[index].output(0)),
        }
    }

    /// Where `len` of its columns start in each row, and the width of a row.
    fn place(self, len: usize) -> (usize, usize) {
        if let Self::Input { start, width } = self { (start, width) } else { (0, len) }
    }
}

impl Stage {
    fn new(sources: &[(Source, usize)], chains: &[&[Layer]], layout: Layout, parameters: &mut usize) -> Self {
        let mut width = 0;
        let place = |&(source, len): &(Source, usize)| {
            width += len;
            (source, width - len..width)
        };
        let sources = sources.iter().filter(|(_, len)| *len > 0).map(place).collect();
        Self {
            sources,
            width,
            chains: chains.iter().map(|layers| Chain::new(width, layers, layout, parameters)).collect(),
        }
    }

    /// The stage's input, if it can be read where it lies.
    fn in_place<'a>(&self, input: Input<'a>, earlier: &'a [StageTape]) -> Option<Input<'a>> {
        let [(source, _)] = self.sources[..] else { return None };
        let is_whole = source.place(self.width) == (0, self.width);
        let reads_bytes = || self.chains.iter().all(|chain| chain.layers[0].0.kernel().reads_bytes());
        Some(source.rows(input, &[], earlier))
            .filter(|rows| is_whole && (matches!(rows, Input::Floats(_)) || reads_bytes()))
    }

    fn join(&self, input: Input<'_>, side: &[f32], earlier: &[StageTape], joined: &mut [f32]) {
        for (source, columns) in &self.sources {
            let ((start, width), source) = (source.place(columns.len()), source.rows(input, side, earlier));
            for (index, row) in joined.chunks_exact_mut(self.width).enumerate() {
                source
                    .slice(index * width + start..index * width + start + columns.len())
                    .copy_to(&mut row[columns.clone()]);
            }
        }
    }
}

impl Net {
    /// Joins the layers, for training.
    ///
    /// # Panics
    /// If there is no branch, a branch is empty, or the layers' widths do not fit together.
    pub fn new(trunk: &[Layer], side_inputs: usize, branches: &[Vec<Layer>]) -> Self {
        let inputs = trunk.first().map_or_else(|| branches[0][0].inputs() - side_inputs, Layer::inputs);
        let branches: Vec<_> = branches.iter().map(Vec::as_slice).collect();
        Self::with_encoders(inputs, &[], trunk, side_inputs, &branches, Layout::Training)
    }

    /// As [`new`](Self::new), with the parameters in this `layout`.
    ///
    /// Each of the `encoders` reads the input from its column on, in order, and its output takes those columns' place.
    pub fn with_encoders(
        inputs: usize,
        encoders: &[(usize, &[Layer])],
        trunk: &[Layer],
        side_inputs: usize,
        branches: &[&[Layer]],
        layout: Layout,
    ) -> Self {
        let (mut stages, mut parameters) = (Vec::new(), 0);
        let mut add = |sources: &[(Source, usize)], chains: &[&[Layer]]| {
            let stage = Stage::new(sources, chains, layout, &mut parameters);
            let output = (Source::Stage(stages.len()), stage.chains[0].outputs());
            stages.push(stage);
            output
        };
        let columns = |start: usize, end: usize| (Source::Input { start, width: inputs }, end - start);
        let (mut features, mut end) = (Vec::new(), 0);
        for &(start, layers) in encoders {
            features.push(columns(end, start));
            end = start + layers[0].inputs();
            features.push(add(&[columns(start, end)], &[layers]));
        }
        features.push(columns(end, inputs));
        if !trunk.is_empty() {
            features = vec![add(&features, &[trunk])];
        }
        features.push((Source::Side, side_inputs));
        add(&features, branches);
        Self { stages, inputs, side_inputs, parameters }
    }

    /// The length of the flat parameter vector.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Runs whole rows of `input` and `side` through the stages.
    pub fn forward(&self, parameters: &[f32], input: Input<'_>, side: &[f32], pass: Pass<'_>, tape: &mut Tape) {
        let rows = input.values() / self.inputs;
        let lengths = [self.parameters, rows * self.inputs, rows * self.side_inputs];
        assert_eq!([parameters.len(), input.values(), side.len()], lengths, "lengths do not fit the net");
        tape.mode = pass.mode;
        tape.stages.resize_with(self.stages.len(), StageTape::default);
        for (index, stage) in self.stages.iter().enumerate() {
            let (earlier, [own, ..]) = tape.stages.split_at_mut(index) else { unreachable!("each stage has its tape") };
            let input = stage.in_place(input, earlier).unwrap_or_else(|| {
                own.joined.resize(rows * stage.width);
                stage.join(input, side, earlier, &mut own.joined);
                Input::Floats(&own.joined)
            });
            own.active = if index + 1 == self.stages.len() { pass.branches } else { 1 };
            own.outputs.resize_with(stage.chains.len(), Vec::new);
            chain::forward(&stage.chains[..own.active], parameters, input, rows, &mut own.outputs, pass);
        }
    }

    /// Overwrites the `wanted` gradients, after a forward pass of `input` in the layout for training.
    ///
    /// `output_gradient` holds, in turn, the whole matrix of each branch that the pass went through.
    pub fn backward(
        &self,
        parameters: &[f32],
        input: Input<'_>,
        tape: &mut Tape,
        mut output_gradient: &[f32],
        mut wanted: Gradients<'_>,
        pool: &Pool,
    ) {
        let rows = input.values() / self.inputs;
        if rows == 0 {
            return wanted.parameters.unwrap_or_default().fill(0.0);
        }
        let (to_input, to_side) = (wanted.input.is_some(), wanted.side.is_some());
        let to_earlier_stages = to_input || wanted.parameters.is_some();
        let needs_gradient = |(source, _): &(Source, _)| match source {
            Source::Input { .. } => to_input,
            Source::Side => to_side,
            Source::Stage(_) => to_earlier_stages,
        };
        let prepare = |stage: &Stage, own: &mut StageTape, fill: &mut dyn FnMut(&mut [f32])| {
            own.gradients.resize_with(stage.chains.len(), Vec::new);
            for (chain, gradients) in stage.chains[..own.active].iter().zip(&mut own.gradients) {
                fill(chain.prepare(gradients, rows, stage.sources.iter().any(needs_gradient)));
            }
        };

        wanted.input.iter_mut().chain(&mut wanted.side).for_each(|gradient| gradient.fill(0.0));
        let last = self.stages.len() - 1;
        let pass = Pass::new(tape.stages[last].active, pool).in_mode(tape.mode);
        prepare(&self.stages[last], &mut tape.stages[last], &mut |gradient| {
            gradient.copy_from_slice(output_gradient.split_off(..gradient.len()).unwrap_or_default());
        });
        for (index, stage) in self.stages.iter().enumerate().skip(if to_earlier_stages { 0 } else { last }).rev() {
            let (earlier, [own, ..]) = tape.stages.split_at_mut(index) else { unreachable!("each stage has its tape") };
            let input = stage.in_place(input, earlier).unwrap_or(Input::Floats(&own.joined));
            chain::backward(
                &stage.chains[..own.active],
                parameters,
                input,
                &own.outputs,
                rows,
                &mut own.gradients,
                pass,
            );
            for (source, columns) in stage.sources.iter().filter(|source| needs_gradient(source)) {
                let (start, stride) = source.place(columns.len());
                let deliver = |sum: &mut [f32]| own.input_gradient(columns, stage.width, &mut sum[start..], stride);
                match *source {
                    Source::Input { .. } => deliver(wanted.input.as_deref_mut().unwrap_or_default()),
                    Source::Side => deliver(wanted.side.as_deref_mut().unwrap_or_default()),
                    Source::Stage(from) => prepare(&self.stages[from], &mut earlier[from], &mut |sum| {
                        sum.fill(0.0);
                        deliver(sum);
                    }),
                }
            }
        }
        if let Some(gradient) = wanted.parameters {
            self.parameter_gradient(parameters, input, tape, gradient, pool);
        }
    }

    /// The state that each row of the last pass has left in a branch. It is empty unless that branch is recurrent.
    pub fn states<'a>(&self, tape: &'a Tape, branch: usize) -> &'a [f32] {
        let (Some(stage), Some(own)) = (self.stages.last(), tape.stages.last()) else { return &[] };
        let (chain, buffer) = (&stage.chains[branch], &own.outputs[branch][0]);
        let Layer::Recurrent(layer) = chain.layers[0].0 else { return &[] };
        let outputs = chain.matrix_len(1, buffer.len());
        &buffer[outputs..][..outputs * layer.cell.state()]
    }

    /// Moves the running statistics toward those of the last forward pass, which was of `input`.
    pub fn track(&self, parameters: &mut [f32], input: Input<'_>, tape: &Tape) {
        if input.values() > 0 {
            self.for_each_layer(input, tape, |layer, place, input, _| {
                layer.kernel().track(&mut parameters[place], input)
            });
        }
    }

    fn parameter_gradient(
        &self,
        parameters: &[f32],
        input: Input<'_>,
        tape: &Tape,
        mut gradient: &mut [f32],
        pool: &Pool,
    ) {
        let (rows, mut parts, mut cost) = (input.values() / self.inputs, Vec::with_capacity(16), 0);
        self.for_each_layer(input, tape, |layer, place, input, delta| {
            let deltas = Deltas { parameters: &parameters[place], input, delta, mode: tape.mode };
            cost += rows * layer.kernel().cost();
            layer.kernel().gradient_parts(rows, &mut |range| {
                let part = gradient.split_off_mut(..range.len()).expect("the gradient has room for each layer");
                parts.push((layer, deltas, range.start, part));
            });
        });
        gradient.fill(0.0);
        pool.for_each_of(&mut parts, cost, |(layer, deltas, start, part)| {
            layer.kernel().parameter_gradient(*deltas, *start, part);
        });
    }

    /// Visits each layer of the last pass, with its parameters' place, its input, and its delta from any backward pass.
    fn for_each_layer<'a>(
        &'a self,
        input: Input<'a>,
        tape: &'a Tape,
        mut visit: impl FnMut(&'a Layer, Range<usize>, Input<'a>, &'a [f32]),
    ) {
        for (stage, own) in self.stages.iter().zip(&tape.stages) {
            for (index, (chain, outputs)) in stage.chains[..own.active].iter().zip(&own.outputs).enumerate() {
                let mut input = stage.in_place(input, &tape.stages).unwrap_or(Input::Floats(&own.joined));
                let mut deltas = own.gradients.get(index).into_iter().flatten().skip(1);
                for (at, ((layer, place), output)) in (1..).zip(chain.layers.iter().zip(outputs)) {
                    visit(layer, place.clone(), input, deltas.next().map_or(&[], |delta| delta));
                    input = Input::Floats(&output[..chain.matrix_len(at, output.len())]);
                }
            }
        }
    }
}
