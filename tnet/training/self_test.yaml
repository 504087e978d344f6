# The families of ops that `tnet-info --self-test` tries. Each trains for one epoch on random data.
#
# network:     a recipe's list of layers
# data:        frames (with classes), targets (dense ones instead), ids (several words a frame), utterances (one
#              class for each), filterbanks (the same, said to be log mel energies) or transcripts
#              A last linear layer for targets names an init; it would start at zero, and hide the layers below.
# size:        small (112 frames of 12 columns, 5 classes, 20 words) or large (287 frames of 144 columns, 264
#              classes, 528 words, 136 letters), at which a GPU's reductions span several warps
# settings:    KEY=VALUE, as tnet-train takes them
# slice_bytes: a limit on scratch space, so that the work is done in several slices
# pretrained:  the network gets random weights and is only run; it may have the layers of pretrained encoders
# align:       classes to align the outputs with; the figures are then the best paths' scores
# known:       the CPU's figures. Leave them out of a new entry, and the self-test prints them.
products:
  network: [{type: linear, units: 19}, sigmoid, {type: linear, units: 16}, tanh, linear, softmax]
  settings: [sgd.batch_size=24]
  known: [-1.83033, -1.14241, -1.24904, -0.09059, 1.82053, -1.93387]
context:
  network: [{type: splice, context: 1}, normalize, {type: linear, units: 9}, tanh,
            {type: splice, offsets: [-2, 1]}, linear, softmax]
  settings: [sgd.batch_size=24]
  known: [-1.22856, 0.05963, -2.9569, -1.08037, 1.25747, -2.2701]
blocks:
  network: [{type: discrete_linear, blocks: 3, units: 18}, tanh, {type: shared_linear, instances: 2, units: 10}, tanh,
            {type: discrete_linear, inputs: [3, 7], outputs: [4, 9]}, linear, softmax]
  settings: [sgd.batch_size=24]
  known: [-1.45037, -1.01277, -1.58969, -0.13915, 1.90257, -1.91955]
images:
  network: [{type: reshape, shape: [3, 4]}, {type: conv, filters: 8, size: [2, 2], padding: [1, 1]}, tanh,
            {type: conv, filters: 6, size: [2, 2]}, relu, {type: max_pool, size: [1, 2, 1]}, linear, softmax]
  settings: [sgd.batch_size=24, sgd.learning_rate=0.05]
  known: [-1.99561, 0.12668, -0.88574, 0.03811, 0.70001, -1.87903]
regularisers:
  network: [{type: linear, units: 11}, batch_norm, tanh, {type: dropout, rate: 0.2},
            {type: sparse_linear, units: 9}, linear, softmax]
  settings: [sgd.batch_size=24, sgd.clip_norm=0.5, sgd.l1=0.02]
  known: [-1.8014, -1.63017, -2.65708, -0.56037, 2.04005, -2.01006]
lstm:
  network: [{type: lstm, cells: 9, projection: 6}, {type: lstm, cells: 5}, linear, softmax]
  settings: [sgd.streams=2, sgd.steps=9, sgd.learning_rate=2]
  known: [-1.56219, -1.11659, -1.05059, -0.48659, 0.80961, -2.00535]
bidirectional:
  network: [{type: lstm, cells: 7, bidirectional: true}, linear, softmax]
  settings: [sgd.streams=2, sgd.learning_rate=2]
  known: [-1.79138, -0.70594, -1.79221, -0.09059, 0.95894, -2.29364]
recurrent:
  network: [{type: recurrent, units: 7, function: tanh}, linear, softmax]
  settings: [sgd.streams=2, sgd.steps=9]
  known: [-1.10492, -1.97778, -2.51748, -0.05928, 2.41164, -2.48735]
words:
  network: [{type: embedding, vocabulary: 20, units: 9}, tanh, linear, softmax]
  data: ids
  settings: [sgd.batch_size=24, objective=sampled_softmax, sgd.samples=3, sgd.learning_rate=2]
  known: [-1.18453, -0.57148, 0.39315, 1.61734, 2.1128, -2.59932]
regression:
  network: [{type: linear, units: 9}, softmax, {type: copy, columns: [0, 2, 2, 8, 5, 1]}, length_norm,
            parametric_relu, {type: linear, init: {scale: 1}}]
  data: targets
  settings: [sgd.batch_size=24, objective=mse, sgd.learning_rate=0.1]
  known: [-0.12286, 0.34843, -0.02298, 0.05988, -0.11392, 0.58779]
utterances:
  network: [{type: linear, units: 12}, sigmoid, {type: mixture, bases: 2}, utterance_mean, linear, softmax]
  settings: [sgd.streams=2, sgd.learning_rate=2]
  known: [-1.64427, -0.88635, -1.13973, -0.19909, 0.65115, -1.86683]
pooling:
  network: [{type: linear, units: 9}, tanh, statistics_pool, linear, softmax]
  settings: [sgd.batch_frames=64, label_smoothing=0.2, class_weights=balanced]
  data: utterances
  known: [0.77322, -0.94828, -1.7587, 0.53736, -1.86553, -1.39121]
margins:
  network: [{type: linear, units: 9}, tanh, {type: statistics_pool, margins: [3, 4], min_frames: 12}, linear, softmax]
  settings: [sgd.batch_frames=64]
  data: utterances
  known: [0.70365, -1.16661, -1.93259, 0.77956, -2.05603, -1.69709]
rbm:
  network: [{type: rbm, units: 9, visible: gauss}]
  settings: [sgd.batch_size=24, objective=rbm, sgd.learning_rate=0.02]
  known: [0.74463, 0.4804, 0.44705, -0.22725, 0.82045, -0.75683]
encoders:
  network: [{type: linear, units: 12}, {type: conformer, heads: 2, size: 5, hidden: 10}, tdnnf,
            {type: attention, heads: 3, rotary: false, window: [2, 1]}, linear, softmax]
  settings: [sgd.batch_frames=60, sgd.learning_rate=0.1]
  known: [-1.98656, -0.94898, -1.65157, -0.10108, 0.61583, -2.22187]
edges:
  network: [{type: linear, units: 9}, {type: ivector, size: 2}, {type: repeat_edges, frames: 3},
            {type: unclamped_splice, offsets: [-1, 1]}, {type: linear, units: 7}, tanh,
            {type: unclamped_splice, offsets: [-2, 1]}, linear, softmax]
  settings: [sgd.batch_size=24]
  known: [-1.7131, -0.39088, -2.19576, -0.08814, 1.52336, -1.0149]
adamw:
  network: [{type: linear, units: 9}, swish, linear, softmax]
  settings: [sgd.batch_size=24, optimizer=adamw, sgd.momentum=0, sgd.learning_rate=0.03]
  known: [-1.0037, 0.48598, -2.12285, -0.6005, 3.21226, -2.77138]
muon:
  network: [{type: linear, units: 9}, tanh, {type: linear, units: 14}, tanh, {type: linear, units: 9}, linear, softmax]
  settings: [sgd.batch_size=56, optimizer=muon, sgd.learning_rate=0.03]
  known: [-1.52402, -1.26743, -1.45941, -0.27492, 1.46458, -1.97998]
residual:
  network: [{type: linear, units: 10}, {type: subsample, factor: 2},
            {type: residual, scale: 0.5, layers: [layer_norm, {type: splice, offsets: [-1, 1]}, glu, gelu]},
            linear, softmax]
  settings: [sgd.batch_size=12, sgd.learning_rate=0.1]
  known: [-4.62241, -2.50055, 1.99891, -0.45213, -3.1095, 3.51882]
ctc:
  network: [{type: linear, units: 9}, tanh, {type: subsample, factor: 2}, linear, softmax]
  data: transcripts
  settings: [objective=ctc, aligned_loss=0, sgd.batch_frames=64]
  known: [-2.78969, -1.45316, 0.08569, -0.47481, -4.19162, 0.8833]
viterbi:
  network: [linear, softmax]
  settings: [sgd.batch_size=24, sgd.learning_rate=0.1]
  align: [1, 2, 2, 4, 3]
  known: [-1.54389, -1.61071, -1.43203, -0.80874, -1.0938, -1.38505]
wide_ctc:
  network: [{type: linear, units: 144}, layer_norm,
            {type: residual, layers: [layer_norm, {type: attention, heads: 1}, {type: dropout, rate: 0.1}]},
            layer_norm, linear, softmax]
  data: transcripts
  size: large
  settings: [objective=ctc, aligned_loss=0, sgd.batch_frames=160, sgd.clip_norm=1]
  known: [0.69792, 0.60955, -0.10814, 1.11307, 1.64551, 0.96387, 1.39247]
wide_attention:
  network: [{type: attention, heads: 1}, {type: attention, heads: 1, rotary: false},
            {type: linear, init: {scale: 1}}]
  data: targets
  size: large
  settings: [sgd.batch_frames=160, objective=mse, sgd.learning_rate=0.1]
  known: [-1.06543, 1.55743, 0.27209, 0.42413, -1.57205, -2.16008, 4.92594]
wide_frames:
  network: [{type: linear, units: 264}, softmax, layer_norm, {type: linear, units: 16}, batch_norm, linear, softmax]
  size: large
  settings: [sgd.batch_size=150, sgd.learning_rate=3]
  known: [-1.02914, 1.3025, -0.36001, 0.59644, -1.16269, -1.0432, 1.72174]
wide_targets:
  network: [{type: linear, units: 16}, tanh, {type: linear, init: {scale: 1}}]
  data: targets
  size: large
  settings: [sgd.batch_size=150, objective=mse, sgd.learning_rate=0.1]
  known: [0.77041, -0.74182, 0.99813, 0.44235, -0.70343, 2.61994, 5.05011]
wide_words:
  network: [{type: embedding, vocabulary: 528, units: 16}, tanh, linear, softmax]
  data: ids
  size: large
  settings: [sgd.batch_size=287, objective=sampled_softmax, sgd.samples=140, sgd.learning_rate=20]
  known: [-1.26056, -0.08443, -0.95891, -1.03379, 0.096, 0.60087, 1.71077]
wide_weights:
  network: [{type: linear, units: 1400}, tanh, {type: linear, units: 1400}, tanh,
            {type: linear, init: {scale: 1}}]
  data: targets
  size: large
  settings: [sgd.batch_size=150, objective=mse, sgd.clip_norm=1, sgd.learning_rate=2]
  known: [0.0342, -0.58653, 0.58677, -0.91452, -0.18019, -3.42666, 5.23189]
long_sums:
  network: [{type: reshape, shape: [12, 12]}, {type: conv, filters: 8, size: [2, 2]}, batch_norm, tanh,
            {type: linear, units: 9}, tanh, {type: linear, init: {scale: 1}}]
  data: targets
  size: large
  settings: [sgd.batch_size=150, objective=mse, sgd.learning_rate=0.02]
  known: [-0.70812, -1.05031, -0.30569, -0.59284, 2.2952, -0.92564, 4.9648]
long_attention:
  network: [{type: attention, heads: 2}, {type: attention, heads: 3, window: [3, 2]}, linear, softmax]
  slice_bytes: 3000
  settings: [sgd.batch_frames=60, sgd.learning_rate=1]
  known: [-1.70208, -0.91564, -1.33732, -0.32789, 0.72022, -1.91403]
distances:
  network: [{type: attention, heads: 2, rotary: false, distances: [3, 2]}, linear, softmax]
  slice_bytes: 3000
  settings: [sgd.batch_frames=30, sgd.learning_rate=0.3]
  known: [-1.53523, -1.26348, -1.57682, -0.39755, 0.69623, -2.2469]
wide_distances:
  network: [{type: attention, heads: 2, rotary: false, distances: [40, 8]},
            {type: linear, init: {scale: 1}}]
  data: targets
  size: large
  settings: [sgd.batch_frames=160, objective=mse, sgd.learning_rate=0.1]
  known: [-0.80554, -1.70161, -0.05289, 0.0693, -1.91828, -1.25994, 4.92954]
augmentation:
  network: [{type: linear, units: 9}, tanh, statistics_pool, linear, softmax]
  data: filterbanks
  settings: ["augment={speed: true, tempo: 1.2, crop: 0.2, pad: 0.5, equalizer: 3, dynamics: [0.8, 1.5],
              noise: [0, 10], spec_augment: {time_masks: 20}}"]
  known: [0.52692, -1.4649, -2.8775, 0.57895, -2.29615, -2.05185]
waveform:
  network: [{type: strided_conv, channels: 1, filters: 8, size: 4, hop: 3}, {type: channel_norm, channels: 8},
            {type: gelu}, {type: strided_conv, channels: 8, filters: 6, size: 3, hop: 2}, {type: gelu}]
  pretrained: true
  known: [1.14384, 0.46668, -0.01047, 1.08157, -0.4562, 0.36318]
positions:
  network: [{type: linear, units: 16}, {type: positional_conv, size: 10, groups: 2, function: gelu},
            {type: layer_norm}, {type: attention, heads: 2, rotary: false}]
  pretrained: true
  known: [-2.08392, -5.32618, -1.03075, 1.99019, -0.82759, 0.59798]
position_table:
  network: [{type: shared_linear, instances: 3, units: 15}, {type: positions, frames: 60}]
  pretrained: true
  known: [1.31696, -0.20356, 0.82299, 0.46635, -1.241, -1.30793]
