from crowdnet_tf.cli import main

main()
